def simulate():
    pass


def replay():
    pass
