# A base whose torch is a toy. Tests of tagging, pushing, skipping and locking use it; real torch has its own tests.
ARG BASE
FROM ${BASE}
LABEL imagegen.local-only=imagegen-test/tiny:1
COPY site /usr/local/lib/python3.11/dist-packages
