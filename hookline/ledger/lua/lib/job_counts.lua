-- Taking old endings out of their source jobs' counts. Needs base and record. See lib/ending.lua
-- for the entries of a job's log.
local ENDING_STATES = ${ENDINGS}

-- Takes out the endings up to the time `cutoff`, from at most `count` jobs. Returns how many it
-- took out, and whether there may be more.
local function expire_job_endings(cutoff, count)
  local jobs = call('ZRANGE', key('jobs'), '-inf', cutoff, 'BYSCORE', 'LIMIT', 0, count)
  local budget, total, more = 10 * count, 0, #jobs == count
  for _, job in ipairs(jobs) do
    local log, expired = key('job_endings', job), 0
    for _, entry in ipairs(call('LRANGE', log, 0, min(budget - total, 1000) - 1)) do
      if floor(entry / 4) > cutoff then break end
      local state = ENDING_STATES[entry % 4]
      if state then add_to_counter('job:' .. job, state, -1) end
      expired = expired + 1
    end
    call('LTRIM', log, expired, -1)
    local oldest = call('LINDEX', log, 0)
    if oldest then
      call('ZADD', key('jobs'), floor(oldest / 4), job)
      more = more or floor(oldest / 4) <= cutoff
    else
      call('ZREM', key('jobs'), job)
      forget_job_if_empty(job)
    end
    total = total + expired
    if total >= budget then return total, true end
  end
  return total, more
end
