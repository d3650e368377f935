# A Ray cluster for populace, for KubeRay 1.6 or later. It needs PostgreSQL, the Secrets in secrets.yaml, your
# build of the Dockerfile, and a storage class that many nodes can mount. The fleet's default.yaml needs:
#
#   runtime: {bridges: every_node}
#   tools: {execution: {base_url: "http://populace-executor:7710", token_env: EXECUTOR_TOKEN}}
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: populace
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}  # KubeRay makes the token and gives it to every pod
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # keeps Entities off the head
      dashboard-host: 0.0.0.0
      object-store-memory: "268435456"
    template:
      spec:
        securityContext: &user
          runAsNonRoot: true
          runAsUser: 1000
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
        containers:
          - name: ray-head
            image: &image populace:0.1.0
            envFrom: &settings
              - secretRef: {name: populace}
            env:
              - &home {name: POPULACE_HOME, value: /shared/fleet}
              - &keys {name: POPULACE_SECRETS_DIR, value: /run/secrets/populace}
              # A lost node is noticed in 9 s instead of 63.
              - {name: RAY_health_check_period_ms, value: "500"}
              - {name: RAY_health_check_timeout_ms, value: "1200"}
              - {name: RAY_health_check_failure_threshold, value: "3"}
              # Actors on the workers outlive a restart of the head.
              - {name: RAY_gcs_storage, value: rocksdb}
              - {name: RAY_gcs_storage_path, value: /gcs}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
              - {name: metrics, containerPort: 8080}
            resources:
              requests: {cpu: "2", memory: 4Gi}
              limits: {cpu: "2", memory: 4Gi}
            volumeMounts:
              - &shared-mount {name: shared, mountPath: /shared}
              - &keys-mount {name: keys, mountPath: /run/secrets/populace, readOnly: true}
              - {name: gcs, mountPath: /gcs}
        volumes:
          - &shared-volume {name: shared, persistentVolumeClaim: {claimName: populace-home}}
          - &keys-volume {name: keys, secret: {secretName: populace-keys}}
          - {name: gcs, persistentVolumeClaim: {claimName: populace-gcs}}
  workerGroupSpecs:
    - groupName: entities
      replicas: 2
      minReplicas: 2
      maxReplicas: 10
      rayStartParams:
        memory: "6710886400"  # 32 places of 200 MiB; the rest of the pod is Ray's and the bridge's
        object-store-memory: "268435456"
      template:
        metadata:
          labels: {app.kubernetes.io/component: populace-bridge}
        spec:
          securityContext: *user
          containers:
            - name: ray-worker
              image: *image
              envFrom: *settings
              env:
                - *home
                - *keys
                # How long a worker waits for a head that is being rescheduled.
                - {name: RAY_gcs_rpc_server_reconnect_timeout_s, value: "600"}
              ports:
                - {name: bridge, containerPort: 7700}
                - {name: metrics, containerPort: 8080}
              # A worker is ready once its bridge serves, and so not before the first `populace deploy`.
              readinessProbe:
                httpGet: {path: /health, port: bridge}
                periodSeconds: 2
                timeoutSeconds: 2
                failureThreshold: 2
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: [*shared-mount, *keys-mount]
          volumes: [*shared-volume, *keys-volume]
---
apiVersion: v1
kind: Service
metadata:
  name: populace-bridge
spec:
  selector: {app.kubernetes.io/component: populace-bridge}
  ports:
    - {name: http, port: 7700, targetPort: bridge}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: populace-home
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 50Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: populace-gcs
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 5Gi}}
---
# The sandbox. Commands run in this pod, which has neither the home nor any secret but its own token.
# bubblewrap needs the relaxed profiles below; the pod's own user namespace keeps them from reaching the node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: populace-executor
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/component: populace-executor}
  template:
    metadata:
      labels: {app.kubernetes.io/component: populace-executor}
    spec:
      hostUsers: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: executor
          image: populace:0.1.0
          command: [populace, executor, --host, 0.0.0.0, --root, /workspaces]
          env:
            - name: EXECUTOR_TOKEN
              valueFrom: {secretKeyRef: {name: populace-keys, key: EXECUTOR_TOKEN}}
          ports:
            - {name: executor, containerPort: 7710}
          readinessProbe:
            tcpSocket: {port: executor}
          securityContext:
            allowPrivilegeEscalation: false
            procMount: Unmasked
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: workspaces, mountPath: /workspaces}
      volumes:
        - {name: workspaces, persistentVolumeClaim: {claimName: populace-workspaces}}
---
apiVersion: v1
kind: Service
metadata:
  name: populace-executor
spec:
  selector: {app.kubernetes.io/component: populace-executor}
  ports:
    - {name: http, port: 7710, targetPort: executor}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: populace-workspaces
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}
