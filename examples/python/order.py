"""Sends order.created to lapse, and waits for the order.closed that follows."""

import json
import os
import sys
import time
import uuid

import pika

prefix = os.environ.get("LAPSE_PREFIX", "lapse")
connection = pika.BlockingConnection(pika.URLParameters(os.environ["LAPSE_AMQP_URL"]))
channel = connection.channel()
channel.confirm_delivery()

# Bind before sending: an event with no queue bound is dropped. A real subscriber
# declares a durable, named queue, so that it misses nothing while it is down.
queue = channel.queue_declare("", exclusive=True).method.queue
channel.queue_bind(queue, f"{prefix}.events", "order.closed")

order = {"order_no": uuid.uuid4().hex, "created_at": int(time.time() * 1000), "timeout": "3s"}
channel.basic_publish(
    f"{prefix}.in",
    "order.created",
    json.dumps(order),
    pika.BasicProperties(content_type="application/json", delivery_mode=2),
    mandatory=True,
)
print("sent order.created:", order["order_no"])

for delivery, _, body in channel.consume(queue, inactivity_timeout=60):
    if delivery is None:
        sys.exit("no order.closed came; is a lapse consumer running?")
    event = json.loads(body)
    # Release your stock here, once for each event["id"], and only then ack.
    channel.basic_ack(delivery.delivery_tag)
    if event["data"]["order_no"] == order["order_no"]:
        print("got order.closed:", event["data"]["order_no"], "reason:", event["data"]["reason"])
        break

connection.close()
