# Virtual machines for populace, here on AWS: `ray up cluster/manifests/vms.yaml`.
#
# Fill in the image, the region and the NFS server. The export must be writable by uid 1000, and hold a file
# `node.env` (mode 0600) with POPULACE_DATABASE_URL=... and, if you choose them, POPULACE_TOKEN and
# POPULACE_SECRET_KEY. Model keys go into `fleet/.env` there.
cluster_name: populace
auth_mode: token  # `ray up` makes a token and ships it to the nodes
max_workers: 10
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu

docker:
  image: populace:0.1.0
  container_name: populace
  run_options:
    - --ulimit nofile=65536:65536
    - --volume /mnt/populace:/shared
    - --env-file /mnt/populace/node.env
    - --env POPULACE_HOME=/shared/fleet
    # bubblewrap makes namespaces and mounts /proc, which Docker's default profiles forbid.
    - --security-opt seccomp=unconfined
    - --security-opt apparmor=unconfined
    - --security-opt systempaths=unconfined
  head_run_options:
    - --volume /var/lib/populace-gcs:/gcs
    # A lost node is noticed in 9 s instead of 63.
    - --env RAY_health_check_period_ms=500
    - --env RAY_health_check_timeout_ms=1200
    - --env RAY_health_check_failure_threshold=3
    # Actors on the workers outlive a restart of the head.
    - --env RAY_gcs_storage=rocksdb
    - --env RAY_gcs_storage_path=/gcs
  worker_run_options:
    - --env RAY_gcs_rpc_server_reconnect_timeout_s=600

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # keeps Entities off the head
    node_config: {InstanceType: m6i.large}
  entities:
    min_workers: 2
    max_workers: 10
    resources: {}
    node_config: {InstanceType: m6i.xlarge}

# These run on each machine, before its container starts.
initialization_commands:
  - command -v mount.nfs4 || (sudo apt-get update && sudo apt-get install -y nfs-common)
  - sudo install -d -o 1000 /var/lib/populace-gcs
  - sudo mkdir -p /mnt/populace
  - mountpoint -q /mnt/populace || sudo mount -t nfs4 -o hard nfs.example:/populace /mnt/populace

# The image has everything.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --object-store-memory=268435456 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-store-memory=268435456
