"""Print every station's trust and workload, as a console should show them: python subscribe.py [PORT]"""

import json
import sys
import time

import paho.mqtt.client as mqtt

TOPICS = ("status", "trust", "workload")
heard = {}  # (station, topic) -> the latest message


def keep(client, userdata, received):
    *_, station, topic = received.topic.split("/")
    heard[station, topic] = json.loads(received.payload or "null")  # empty when someone clears a retained topic


def figure(topic, message, status):
    """A broker keeps an estimate after its station has gone, so it is only as good as the station's status."""
    if not status or not status["online"]:
        return "offline"
    expired = any(each["expires"] and each["expires"] < time.time() for each in (message, status))
    if expired or any(message[field] != status[field] for field in ("run", "operator")):
        return "stale"
    sent = [kept["last"] for kept in status["kept"] if (kept["run"], kept["topic"]) == (message["run"], topic)]
    if not message["expires"] and any(last > message["seq"] for last in sent):  # we missed a later one
        return "stale"
    return f"{message['value']:.2f}" if message["valid"] else message["reason"]


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_connect = lambda *_: client.subscribe([(f"opstate/v1/+/{topic}", 0) for topic in TOPICS])
client.on_message = keep
client.connect("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 1883)
client.loop_start()
while True:  # by the clock, since no message says that a figure has gone stale
    time.sleep(1)
    for (station, topic), message in sorted(heard.copy().items()):
        if message and topic != "status":
            shown = figure(topic, message, heard.get((station, "status")))
            print(f"opstate/v1/{station}/{topic}", message["operator"], shown, flush=True)
