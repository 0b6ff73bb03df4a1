"""A lock that costs no more under gevent than without it."""

from _thread import RLock

#: For code that never waits while it holds the lock. Greenlets switch only when one waits, so only
#: threads have to be kept out. gevent leaves this class alone, and its own lock is much slower.
BriefLock = RLock
