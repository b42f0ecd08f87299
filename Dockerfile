# Serves the export that is mounted at /model.onnx. See docs/serving.md.
FROM python:3.12-slim
COPY LICENSE /source/
COPY ignite_cls /source/ignite_cls
COPY lite /source/lite
RUN pip install --no-cache-dir /source/lite && rm -r /source
USER nobody
EXPOSE 8000
ENTRYPOINT ["ignite-cls", "serve", "/model.onnx", "--host", "0.0.0.0"]
