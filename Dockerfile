# One image for the head, the CPU and GPU workers and the job submitter. torch's Linux wheel brings CUDA with it.
FROM python:3.11-slim

# torch.compile needs a compiler.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*

WORKDIR /app
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
        > /tmp/requirements.txt \
    && pip install --no-cache-dir --constraint constraints.txt --requirement /tmp/requirements.txt

COPY README.md LICENSE ./
COPY probid_ray probid_ray
RUN pip install --no-cache-dir --no-deps . && rm -rf build probid_ray ./*.egg-info
COPY tune_spaces tune_spaces

# /app stays root's, so a job with a relative --out fails at once, and leaves no result in its pod.
RUN useradd --create-home --uid 1000 ray
USER 1000
# Without this file, Ray's API server asks the cloud metadata addresses where it runs.
RUN echo '{}' > /home/ray/ray_bootstrap_config.yaml
ENV HOME=/home/ray \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

CMD ["probid", "--help"]
