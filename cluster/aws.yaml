# Ray's cluster launcher on AWS: a head that only drives, with CPU and GPU nodes that come and go.
# From the repository's root, after `ray get-auth-token --generate`:
#   ray up cluster/aws.yaml
# Set the region, and first create the two instance profiles. Both need your bucket. The head's also needs to start
# and end EC2 instances, and iam:PassRole for the workers' role.
cluster_name: probid
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: probid
  run_options:
    - --ulimit nofile=65536:65536
    - --env RAY_AUTH_MODE=token
    - --env RAY_USAGE_STATS_ENABLED=0
    - --env RAY_USAGE_STATS_REPORT_URL=disabled
    # The most that the node types below add up to. Jobs size themselves by these.
    - --env PROBID_MAX_CPUS=160
    - --env PROBID_MAX_GPUS=4

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: probid-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, Encrypted: true}}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: m6i.4xlarge
      IamInstanceProfile: {Name: probid-worker}
      InstanceMarketOptions: {MarketType: spot}  # a lost node costs only its unfinished work
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      # Add an ImageId if the launcher's default has a driver too old for the CUDA of torch's wheel.
      IamInstanceProfile: {Name: probid-worker}
      BlockDeviceMappings: *disk

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
  ~/probid/pyproject.toml: pyproject.toml
  ~/probid/constraints.txt: constraints.txt
  ~/probid/README.md: README.md
  ~/probid/probid_ray: probid_ray

setup_commands:
  - cp -rT ~/probid /tmp/probid && pip install --constraint /tmp/probid/constraints.txt /tmp/probid

# The jobs API listens on the head's loopback alone. `ray dashboard cluster/aws.yaml` opens an SSH tunnel to it.
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
