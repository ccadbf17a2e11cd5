# The service, and a nightly sync and training on its volume, whose result it swaps in by itself.
# Name your image in both places, then:
#   kubectl create secret generic kgplugin --from-env-file=kgplugin.env
#   kubectl apply -f deploy/kubernetes.yaml
# kgplugin.env sets SOURCE, KGPLUGIN_READ_TOKEN, KGPLUGIN_WRITE_TOKEN and the store's login.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: kgplugin}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata: {name: kgplugin}
spec:
  selector: {app: kgplugin}
  ports: [{name: http, port: 7433}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kgplugin}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: kgplugin}
  template:
    metadata:
      labels: {app: kgplugin}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      volumes: [{name: data, persistentVolumeClaim: {claimName: kgplugin}}]
      containers:
        - name: serve
          image: kgplugin:0.3.0
          args: [serve, --host, 0.0.0.0, $(SOURCE)]
          envFrom: [{secretRef: {name: kgplugin}}]
          volumeMounts: [{name: data, mountPath: /data}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          startupProbe: {httpGet: {path: /health, port: 7433}, periodSeconds: 5, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /health, port: 7433}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /health, port: 7433}, timeoutSeconds: 10, periodSeconds: 30}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: kgplugin-nightly}
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
          volumes: [{name: data, persistentVolumeClaim: {claimName: kgplugin}}]
          affinity:
            podAffinity: # the volume can be mounted on one node only
              requiredDuringSchedulingIgnoredDuringExecution:
                - {labelSelector: {matchLabels: {app: kgplugin}}, topologyKey: kubernetes.io/hostname}
          initContainers:
            - name: sync
              image: &image kgplugin:0.3.0
              args: [sync, $(SOURCE)]
              envFrom: [{secretRef: {name: kgplugin}}]
              volumeMounts: &mounts [{name: data, mountPath: /data}]
              securityContext: &confined {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          containers:
            - name: train
              image: *image
              args: [train, --time, 1h]
              volumeMounts: *mounts
              securityContext: *confined
              resources:
                requests: {cpu: "2", memory: 4Gi}
