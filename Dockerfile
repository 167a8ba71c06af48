# Two targets: `gpu` (the default, x86-64) and `cpu`. Neither holds torch, so neither can train.

FROM python:3.11.14-slim-trixie AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore


FROM base AS build
WORKDIR /build
COPY deploy/image/build.txt ./
RUN pip install --no-deps -r build.txt
COPY pyproject.toml README.md ./
COPY demur demur
COPY model model
COPY service service
COPY training training
RUN pip wheel --no-deps --no-build-isolation --wheel-dir /build/wheels . \
    && python -m venv --without-pip /opt/demur \
    && pip --python /opt/demur/bin/python install --no-deps /build/wheels/*.whl
# The chmod undoes a strict umask in the checkout, which would lock the image's user out.
COPY deploy/image/serve-folder /opt/demur/bin/
COPY demur/demo/demo.onnx demur/demo/examples.json /models/
RUN chmod -R a+rX /opt/demur /models && chmod a+x /opt/demur/bin/serve-folder


FROM base AS runtime
# `demur forget` copies the whole store to SQLITE_TMPDIR, and /tmp is often held in memory.
ENV PATH=/opt/demur/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    ORT_DISABLE_TELEMETRY=1 \
    SQLITE_TMPDIR=/store \
    DEMUR_HOST=0.0.0.0 \
    DEMUR_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s --retries=3 CMD ["python", "-I", "-c", \
    "import http.client as h, os, sys; sys.tracebacklimit = 0; c = h.HTTPConnection('127.0.0.1', int(os.environ['DEMUR_PORT'])); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
CMD ["serve-folder", "/models"]
# A new volume takes its owner from the folder that it covers.
RUN python -m venv --without-pip /opt/demur && install -d -o 10001 -g 10001 -m 700 /store


# In both targets the dependencies come before Demur, so a change of code leaves their layer cached.
FROM runtime AS cpu
COPY deploy/image/cpu.txt /opt/demur/requirements.txt
RUN pip --python /opt/demur/bin/python install --no-deps -r /opt/demur/requirements.txt
COPY --from=build /opt/demur /opt/demur
COPY --from=build /models /models
USER 10001:10001


# CUDA and cuDNN are wheels in the lock; the NVIDIA Container Toolkit adds the host's driver.
FROM runtime AS gpu
COPY deploy/image/gpu.txt /opt/demur/requirements.txt
RUN pip --python /opt/demur/bin/python install --no-deps -r /opt/demur/requirements.txt
COPY --from=build /opt/demur /opt/demur
COPY --from=build /models /models
ENV DEMUR_GPU_WANTED=true NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
