"""Builds DeepSpeed's wheel with prebuilt ops, inside an image build that has no GPU."""
