# A base whose torch is a toy. Tests of tagging, pushing, skipping and locking use it; real torch has its own tests.
ARG BASE
FROM ${BASE}
COPY site /usr/local/lib/python3.11/dist-packages
