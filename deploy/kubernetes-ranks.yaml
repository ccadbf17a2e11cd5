# One training on four machines. Only the leader needs the volume of kubernetes.yaml, after a sync.
# For another number, change --nnodes twice, and the followers' two counts. To go on after a failure,
# delete both jobs, add --resume to the leader's args, and apply this again.
apiVersion: v1
kind: Service
metadata: {name: kgplugin-leader}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {training: kgplugin, role: leader}
---
# The ranks neither log in nor encrypt, so nothing else may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: kgplugin-ranks}
spec:
  podSelector:
    matchLabels: {training: kgplugin}
  ingress:
    - from: [{podSelector: {matchLabels: {training: kgplugin}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: kgplugin-leader}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {training: kgplugin, role: leader}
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
      containers:
        - name: train
          image: kgplugin:0.3.0
          command: [torchrun, --nnodes=4, --node-rank=0, --master-addr=kgplugin-leader, -m, kgplugin]
          args: [train, --time, 6h]
          env: [{name: GLOO_SOCKET_IFNAME, value: eth0}, {name: OMP_NUM_THREADS, value: "4"}]
          volumeMounts: [{name: data, mountPath: /data}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: "4", memory: 16Gi}
---
apiVersion: batch/v1
kind: Job
metadata: {name: kgplugin-followers}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 0
  template:
    metadata:
      labels: {training: kgplugin, role: follower}
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001}
      containers:
        - name: train
          image: kgplugin:0.3.0
          command:
            - sh
            - -c
            - >-
              exec torchrun --nnodes=4 --node-rank="$(expr $JOB_COMPLETION_INDEX + 1)"
              --master-addr=kgplugin-leader -m kgplugin "$@"
            - follower
          args: [train]
          env: [{name: GLOO_SOCKET_IFNAME, value: eth0}, {name: OMP_NUM_THREADS, value: "4"}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: "4", memory: 8Gi}
