FROM python:3.11-slim

# "[semantic]" adds the local models' libraries.
ARG EXTRAS=""
ENV VENV=/opt/optimizer
WORKDIR /src
COPY . .
RUN python -m venv "$VENV" && "$VENV/bin/pip" install --quiet --no-cache-dir ".$EXTRAS"

RUN useradd --uid 10001 --create-home optimizer
USER 10001
WORKDIR /home/optimizer
# A new volume takes its owner from the folder that it covers, or else belongs to root.
RUN mkdir .cache
ENV PATH="$VENV/bin:$PATH" OPTIMIZER_BIND=0.0.0.0 PORT=8000
EXPOSE 8000
CMD ["optimizer", "web"]
