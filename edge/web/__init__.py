"""The web layer under the console and the desk: server, login, live feed, MQTT link and shared browser modules."""
