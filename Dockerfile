FROM python:3.14-slim

# EXTRAS=[models] adds PyTorch and Transformers, for `tellwhy explain`.
ARG EXTRAS=""
COPY . /tmp/source
RUN pip install --no-cache-dir --constraint /tmp/source/requirements.txt "/tmp/source${EXTRAS}" \
    && rm -r /tmp/source \
    && useradd --uid 1000 --create-home tellwhy \
    && install --directory --owner tellwhy --group tellwhy --mode 700 /data /secrets

USER tellwhy
WORKDIR /home/tellwhy
ENV TELLWHY_HOME=/data HF_HOME=/data/models PYTHONUNBUFFERED=1
EXPOSE 8000
CMD ["tellwhy", "serve", "--host", "0.0.0.0", "--port", "8000"]
