"""Durable processes: classes whose state and mail live in Redis, and whose methods take turns."""
