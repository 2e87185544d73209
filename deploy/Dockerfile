# An untested example. From the repository's root:
#   docker build -f deploy/Dockerfile -t ringward .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /out/ringward ./cmd/ringward && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ringward /usr/local/bin/ringward
COPY --from=build --chown=65532:65532 /out/empty /data
# restore and salvage read a copy of the database here.
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
WORKDIR /data
VOLUME /data
# This address needs RINGWARD_CREDENTIALS, and a certificate or RINGWARD_BEHIND_TLS_PROXY.
ENV RINGWARD_LISTEN=:7400 RINGWARD_LOG_FORMAT=json
# 7401 is for the other members of a cluster, if --peer names it.
EXPOSE 7400 7401
ENTRYPOINT ["/usr/local/bin/ringward"]
CMD ["serve"]
