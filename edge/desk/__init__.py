"""The operator's page. It knows its station only through MQTT."""
