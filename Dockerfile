FROM python:3.14-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY workers workers
COPY migrations migrations
RUN python -m venv --without-pip /opt/kinfill
RUN python -m pip wheel --no-deps --wheel-dir dist .
RUN python -m pip --python /opt/kinfill/bin/python install --constraint constraints.txt dist/*.whl

FROM python:3.14-slim
RUN useradd --uid 10001 --home-dir /var/lib/kinfill --create-home kinfill \
    && install -d -o kinfill /var/cache/kinfill
COPY --from=build /opt/kinfill /opt/kinfill
ENV PATH=/opt/kinfill/bin:$PATH
ENV KINFILL_CACHE_DIR=/var/cache/kinfill
ENV KINFILL_DATA_DIR=/var/lib/kinfill
USER 10001
WORKDIR /var/lib/kinfill
# Compiled now so that containers start in seconds. On another kind of processor they compile again.
RUN python -c "from kinfill.services.system.kernels import warm_training; warm_training()"
EXPOSE 8000
CMD ["kinfill", "serve", "--host", "0.0.0.0"]
