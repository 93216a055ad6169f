"""Sign an operator in, send a trial and a report, and print each ack: python send_events.py [PORT [STATION]]"""

import json
import queue
import sys
import uuid

import paho.mqtt.client as mqtt

prefix = f"opstate/v1/{sys.argv[2] if len(sys.argv) > 2 else 'desk-1'}"
acks = queue.Queue()
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_message = lambda client, userdata, received: acks.put(json.loads(received.payload))
client.connect("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 1883)
client.subscribe(f"{prefix}/ack", qos=1)
client.loop_start()

for event in (
    {"type": "operator", "operator": "op-17"},
    {"type": "trial", "automation_correct": True, "relied": True, "correct": True},
    {"type": "report", "trust": 0.8},
):
    # With an id and QoS 1, an event waits at the broker for a station that is down, and is applied once.
    client.publish(f"{prefix}/events", json.dumps({"id": uuid.uuid4().hex, **event}), qos=1)
    try:
        print(acks.get(timeout=10))
    except queue.Empty:
        sys.exit(f"No ack on {prefix}/ack. Name the station after the port; that of `opstate demo` is demo.")
client.disconnect()
