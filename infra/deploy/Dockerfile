# One image for Ray's nodes and for MLflow. Build it from the repository's root:
#   docker build --file infra/deploy/Dockerfile --tag polyplab .
# PyPI's torch brings its own CUDA, so a GPU node needs only NVIDIA's driver and container toolkit.
FROM python:3.14-slim

# KubeRay probes its pods with wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY infra infra
COPY orchestrator orchestrator
COPY search_spaces search_spaces
COPY trainables trainables
RUN pip install --no-cache-dir --constraint constraints.txt . psycopg2-binary && useradd --create-home --uid 1000 polyplab

USER 1000
WORKDIR /home/polyplab
# Without this file, Ray's head asks cloud metadata addresses where it runs.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
