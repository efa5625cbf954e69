# Ray, MLflow on PostgreSQL, and an S3 store, on one machine. docs/clusters.md has the commands.
name: polyplab

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose one}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?make one with openssl rand -hex 32}
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://s3:8333

x-polyplab: &polyplab
  build: {context: ../.., dockerfile: infra/deploy/Dockerfile}
  restart: on-failure

x-ray: &ray
  <<: *polyplab
  shm_size: 2gb
  environment:
    <<: *s3
    MLFLOW_TRACKING_URI: http://mlflow:5000
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?make one with openssl rand -hex 32}

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -s3 -volume.max=0 -master.volumeSizeLimitMB=1024 -ip.bind=127.0.0.1 -ip=127.0.0.1 -s3.ip.bind=0.0.0.0
    environment: *s3
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["store:/data"]

  bucket:
    <<: *polyplab
    command:
      - python
      - -c
      - import boto3; s3 = boto3.client('s3'); s3.list_buckets().get('Buckets') or s3.create_bucket(Bucket='polyplab')
    environment: *s3
    depends_on: [s3]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 32}
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1], interval: 2s, retries: 30}
    volumes: ["database:/var/lib/postgresql/data"]

  mlflow:
    <<: *polyplab
    command: mlflow server --host 0.0.0.0 --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      <<: *s3
      MLFLOW_ARTIFACTS_DESTINATION: s3://polyplab/mlflow
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://postgres@postgres/postgres
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  head:
    <<: *ray
    command: ray start --block --head --num-cpus=0 --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:8265:8265"]

  worker:
    <<: *ray
    command: ray start --block --address=head:6379
    depends_on: [head]
    # gpus: all

volumes:
  store:
  database:
