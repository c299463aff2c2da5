"""Convolutional LISTA: the network, its executors and its training."""
