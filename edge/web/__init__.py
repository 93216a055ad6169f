"""The web layer under the console and the desk."""
