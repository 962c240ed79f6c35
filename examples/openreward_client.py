"""Play a scripted episode on `mars-jax serve`: `python openreward_client.py [URL]`."""

import os
import sys

from openreward import OpenReward
from text_tool import scripted_direction

url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8080"
# Left to its defaults, the client contacts the public service.
os.environ.update(
    OPENREWARD_API_URL=url, OPENREWARD_SESSION_URL=url, OPENREWARD_DISABLE_UPDATE_CHECK="1"
)

environment = OpenReward().environments.get("marsexplorerenvironment", base_url=url)
with environment.session(split="train", index=0) as session:
    text, finished = session.get_prompt()[0].text, False
    while not finished:
        reply = session.call_tool("move", {"direction": scripted_direction(text)})
        text, finished = reply.blocks[0].text, reply.finished
print(reply.metadata)
