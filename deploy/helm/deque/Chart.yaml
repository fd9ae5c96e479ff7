apiVersion: v2
name: deque
description: Deque's controller, which queues GPU jobs and runs them as pods.
type: application
version: 0.2.0
appVersion: 0.2.0
