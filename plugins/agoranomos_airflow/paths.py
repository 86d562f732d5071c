"""Places in the container that more than one module, or compose.yaml, knows."""

from pathlib import Path

# A tmpfs, new at each start of the container.
RUN_DIR = Path("/run/agoranomos")
HEARTBEAT = RUN_DIR / "heartbeat"

# What the build learnt about the installed Airflow, so that nobody has to import it to ask.
IMAGE_FACTS = Path("/etc/agoranomos/facts.json")
