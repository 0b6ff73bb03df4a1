#!lua flags=allow-oom
-- Renews a run's lock or, given its result, stores that and lets go. Replies 0 if the lock is lost.
-- ARGV[1]  the lock        ARGV[2]  the run's token    ARGV[3]  milliseconds
-- ARGV[4]  the index's hash (optional)                 ARGV[5]  the result
if redis.call('GET', ARGV[1]) ~= ARGV[2] then return 0 end
if not ARGV[4] then return redis.call('PEXPIRE', ARGV[1], ARGV[3]) end
redis.call('HSET', ARGV[4], 'result', ARGV[5])
return redis.call('DEL', ARGV[1])
