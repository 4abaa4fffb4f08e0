# Any image with Python 3.14 as `python`, and with `useradd`.
ARG BASE_IMAGE=python:3.14-slim-trixie

FROM ${BASE_IMAGE} AS build
# "s3" for a web process; "s3,modeling" adds PyTorch, which also runs without a GPU.
ARG EXTRAS=s3
RUN python -m venv /opt/duologue
COPY . /source
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/duologue/bin/pip install --only-binary :all: --constraint /source/requirements.txt "/source[${EXTRAS}]"

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --create-home duologue && install -d -o duologue /home/duologue/.cache
COPY --from=build /opt/duologue /opt/duologue
ENV PATH=/opt/duologue/bin:$PATH PYTHONUNBUFFERED=1 DUOLOGUE_HOME=/home/duologue/data
USER duologue
WORKDIR /home/duologue
ENTRYPOINT ["duologue"]
CMD ["--help"]
