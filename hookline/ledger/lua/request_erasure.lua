#!lua flags=allow-oom
-- Leaves a request for the archive, if there is one, to erase an event's payload. It also
-- remembers the request, so that a restore can repeat it.
--
--   args.ref  The delivery. An empty destination stands for all of the event's deliveries.
--
-- Replies with nil.
--include base

local KEPT = 100000

call('ZADD', key('erased'), now, args.ref)
call('ZREMRANGEBYRANK', key('erased'), 0, -KEPT - 1)
if archive then call('ZADD', key('erasures'), now, args.ref) end
