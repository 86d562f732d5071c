"""Places in the container that more than one module, compose.yaml or the CLI knows."""

from pathlib import Path

# A tmpfs, new at each start of the container.
RUN_DIR = Path("/run/agoranomos")
HEARTBEAT = RUN_DIR / "heartbeat"
# The CLI keeps touching the first while it drains. The scheduler answers in the second.
DRAIN_LEASE = RUN_DIR / "drain"
DRAIN_ANSWER = RUN_DIR / "drain-answer"
# For `secrets audit`: how to recognise each secret.
AUDIT_REQUEST = RUN_DIR / "audit"

# What the build learnt about the installed Airflow, so that nobody has to import it to ask.
IMAGE_FACTS = Path("/etc/agoranomos/facts.json")
