# A Ray cluster on AWS:  ray up cluster.yaml, from the root of a checkout. See docs/cluster.md.
cluster_name: tinyomni
auth_mode: token
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py314-cpu
  worker_image: rayproject/ray:2.61.0-py314-cu130
  container_name: tinyomni

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # the driver has this machine to itself, and no model runs here
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c6i.4xlarge
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: g6.2xlarge # one L4
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

# Named one by one, so that no media or credentials in the checkout are uploaded.
file_mounts:
  ~/tinyomni/tinyomni: ./tinyomni
  ~/tinyomni/pyproject.toml: ./pyproject.toml
  ~/tinyomni/README.md: ./README.md
cluster_synced_files: []

setup_commands:
  - pip install "$HOME/tinyomni[s3]"

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
