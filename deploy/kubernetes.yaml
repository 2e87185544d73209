# One coordinator with etcd embedded, from deploy/Dockerfile. docs/kubernetes.md
# says what has and has not been tested.
#
#   ringward credential create admin --role operator --credentials credentials.json
#   kubectl create secret generic ringward-credentials --from-file=credentials.json
#   kubectl create secret tls ringward-tls --cert=tls.crt --key=tls.key
#
# Do not raise replicas as it stands: each pod would have rings of its own. For
# several coordinators, use kubernetes-cluster.yaml.
apiVersion: v1
kind: Service
metadata:
  name: ringward
spec:
  selector: {app: ringward}
  ports:
    - {name: https, port: 7400, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ringward
spec:
  serviceName: ringward
  replicas: 1
  selector:
    matchLabels: {app: ringward}
  template:
    metadata:
      labels: {app: ringward}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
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
          args:
            - serve
            - --listen=:7400
            - --credentials=/etc/ringward/credentials/credentials.json
            - --tls-cert=/etc/ringward/tls/tls.crt
            - --tls-key=/etc/ringward/tls/tls.key
            - --data-dir=/data/ringward-data
          ports:
            - {name: https, containerPort: 7400}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: # whole directories: a subPath mount never sees a secret change
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
            - {name: credentials, mountPath: /etc/ringward/credentials, readOnly: true}
            - {name: tls, mountPath: /etc/ringward/tls, readOnly: true}
      volumes:
        - name: scratch # restore reads a copy of the database
          emptyDir: {}
        - name: credentials
          secret: {secretName: ringward-credentials, defaultMode: 0440}
        - name: tls
          secret: {secretName: ringward-tls, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
