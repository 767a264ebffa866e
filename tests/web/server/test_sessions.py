from redlesion.web.server.sessions import SessionStore


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def test_activity_extends_a_session_and_lookup_does_not():
    clock = Clock()
    sessions = SessionStore(lambda: 60, clock)
    busy, idle = sessions.create_session("someone"), sessions.create_session("someone else")
    clock.now += 59
    sessions.record_activity(sessions.find_session(busy))
    assert sessions.find_session(idle)
    clock.now += 2
    assert sessions.find_session(busy)
    assert not sessions.find_session(idle)
    assert not sessions.find_session(None)
