#!lua flags=allow-oom
-- If Redis is short of memory, shrinks the oldest ended records to marks, copied or not. If very
-- many source jobs hold a large part of the memory, their oldest endings expire early too.
--
--   args.count    The most records to shrink.
--   args.spare    Bytes to free beyond the usual reserve.
--   args.is_full  True if Redis has just refused an event.
--
-- Replies with how many records and endings it removed.
--include base lane record waiting marks shrink job_counts memory

-- History is dropped when less than this share of the limit is free.
local RESERVE = 0.25
-- An archive that keeps up copies a record well within this time, so it is spared for that long.
local COPY_TIME = 10000
-- The counts of source jobs may always hold this share of the limit.
local JOBS_SHARE = 0.1

local free, limit = measure_memory()
local is_short = args.is_full
if free then is_short = free < limit * RESERVE + args.spare end
if not is_short then return 0 end

local newest = archive and not args.is_full and now - COPY_TIME or '+inf'
local refs = call('ZRANGE', key('ended'), '-inf', newest, 'BYSCORE', 'LIMIT', 0, args.count)
local count = 0
for _, ref in ipairs(refs) do
  shrink_ref(ref)
  count = count + 1
  if is_over_decode_budget() then break end
end
-- Before the archive is bound, the limits say whether there is meant to be one.
if count > 0 and (archive or limits_of('*').keep_payloads) then
  add_to_counter('totals', 'missed', count)
  call('HSET', key('totals'), 'missed_at', now)
end
local excess = limit and limit > 0
  and floor(call('ZCARD', key('jobs')) - limit * JOBS_SHARE / ${JOB_BYTES}) or 0
if excess > 0 then
  local jobs = min(excess, args.count)
  local cutoff = call('ZRANGE', key('jobs'), jobs - 1, jobs - 1, 'WITHSCORES')[2]
  count = count + expire_job_endings(tonumber(cutoff), jobs)
end
commit_shrinking()
return count
