# Three coordinators that are a cluster, from deploy/Dockerfile. docs/kubernetes.md
# says how to make the three secrets, and what has and has not been tested.
#
# Clients call this Service, which has only the members that can serve.
apiVersion: v1
kind: Service
metadata:
  name: ringward
spec:
  selector: {app: ringward}
  ports:
    - {name: https, port: 7400, targetPort: https}
---
# This one gives each member a name. A member is ready only once it is part of a
# majority, so the others must be able to find it before that.
apiVersion: v1
kind: Service
metadata:
  name: ringward-members
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: ringward}
  ports:
    - {name: https, port: 7400, targetPort: https}
    - {name: peer, port: 7401, targetPort: peer}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringward
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: ringward}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ringward
spec:
  serviceName: ringward-members
  # This number does not change the cluster's members: 'ringward cluster' does.
  replicas: 3
  # No member becomes ready alone, so none may wait for another to start.
  podManagementPolicy: Parallel
  # An update restarts one member, and waits until it has been ready for this long.
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 10
  selector:
    matchLabels: {app: ringward}
  template:
    metadata:
      labels: {app: ringward}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: ringward}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {app: ringward}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ringward
          image: ringward # push your build to your registry, and name it here
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: DOMAIN, value: ringward-members.$(NAMESPACE).svc.cluster.local}
          args:
            - serve
            - --listen=:7400
            - --credentials=/etc/ringward/credentials/credentials.json
            - --tls-cert=/etc/ringward/tls/tls.crt
            - --tls-key=/etc/ringward/tls/tls.key
            - --peer=$(POD_NAME).$(DOMAIN):7401
            - --peer-listen=:7401
            - --peer-certs=/etc/ringward/peer
            - --cluster=ringward-0.$(DOMAIN):7401,ringward-1.$(DOMAIN):7401,ringward-2.$(DOMAIN):7401
            - --data-dir=/data/ringward-data
            - --backup-dir=/backups/ringward
          ports:
            - {name: https, containerPort: 7400}
            - {name: peer, containerPort: 7401}
          # A member that waits for a majority has only its peer port open, and a restart would not help it.
          startupProbe:
            tcpSocket: {port: peer}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            tcpSocket: {port: peer}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: # whole directories: a subPath mount never sees a secret change
            - {name: data, mountPath: /data}
            - {name: backups, mountPath: /backups}
            - {name: scratch, mountPath: /tmp}
            - {name: credentials, mountPath: /etc/ringward/credentials, readOnly: true}
            - {name: tls, mountPath: /etc/ringward/tls, readOnly: true}
            - {name: peer, mountPath: /etc/ringward/peer, readOnly: true}
      volumes:
        - name: scratch # restore and salvage read a copy of the database
          emptyDir: {}
        - name: credentials
          secret: {secretName: ringward-credentials, defaultMode: 0440}
        - name: tls
          secret: {secretName: ringward-tls, defaultMode: 0440}
        - name: peer
          secret: {secretName: ringward-peer, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
    # A volume of their own lets the backups outlive a member's data.
    - metadata:
        name: backups
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 3Gi}
