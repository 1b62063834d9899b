mod dialect;
