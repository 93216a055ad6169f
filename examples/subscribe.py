"""Print every station's trust and workload: python subscribe.py [PORT]"""

import json
import sys
import time

import paho.mqtt.client as mqtt


def show(client, userdata, received):
    if not received.payload:  # someone cleared a retained topic
        return
    topic, message = received.topic.rsplit("/", 1)[1], json.loads(received.payload)
    if topic == "status":  # a retained estimate is only as good as its station
        print(received.topic, "online" if message["online"] else "OFFLINE", flush=True)
    else:
        stale = message["expires"] is not None and message["expires"] < time.time()
        figure = "stale" if stale else f"{message['value']:.2f}" if message["valid"] else message["reason"]
        print(received.topic, message["operator"], figure, flush=True)


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_connect = lambda *_: client.subscribe(
    [(f"opstate/v1/+/{name}", 0) for name in ("status", "trust", "workload")]
)
client.on_message = show
client.connect("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 1883)
client.loop_forever()
