-- How a delivery ends, and how a dead or discarded one is taken up again.
local function dead_sets(record)
  local last = record.attempts and record.attempts[#record.attempts]
  return {
    key('dead'), key('dead', 'lane:' .. record.lane), key('dead', 'incident:' .. record.incident),
    key('dead', 'class:' .. (last and last.status_class or 'none')),
    record.job and key('dead', 'job:' .. record.job),
  }
end

-- Takes a record out of what its state has it in. False if an attempt at it is in flight.
local function detach(record, lane)
  if record.state == 'pending' then return pull(record, lane) end
  local ref = ref_of(record)
  if record.state == 'dead' then
    for _, set in ipairs(dead_sets(record)) do call('ZREM', set, ref) end
    if record.ordering_key then
      local fallen = key('fallen', line_of(record))
      record.latest_delivered = tonumber(call('ZSCORE', fallen, ''))  -- for if it dies again
      call('ZREM', fallen, ref)
      if call('ZCARD', fallen) == 1 then call('ZREM', fallen, '') end
    end
    record.cause = nil
  else
    call('ZREM', key('expiring'), ref)
  end
  return true
end

local function count_minute(lane, result)
  bump('minute:' .. floor(now / 60000), lane.queue .. ':' .. result, 1)
end

-- Deaths are scored in microseconds and never tie, so that a score can serve as a cursor.
local last_death

local function die(record, lane, cause)
  set_state(record, lane, 'dead')
  record.cause, record.ended_at, record.due_at = cause, now, nil
  join_incident(record)
  last_death = last_death or tonumber(call('ZRANGE', key('dead'), -1, -1, 'WITHSCORES')[2]) or 0
  last_death = max(last_death + 1, now * 1000)
  for _, set in ipairs(dead_sets(record)) do call('ZADD', set, last_death, ref_of(record)) end
  if record.place then
    local fallen = key('fallen', line_of(record))
    call('ZADD', fallen, record.place, ref_of(record))
    if record.latest_delivered then call('ZADD', fallen, 'GT', record.latest_delivered, '') end
  end
  tally(lane, 'died')
  count_minute(lane, 'dead')
  pass_turn(record, lane)
end

-- Ends a delivery as delivered or discarded. An attempt in flight keeps its ordering key's turn.
local function close(record, lane, state, in_flight)
  set_state(record, lane, state)
  record.ended_at, record.due_at = now, nil
  drop_body(record)
  leave_incident(record)
  call('ZADD', key('expiring'), now + limits_of(record.lane).keep, ref_of(record))
  if record.place and state == 'delivered' then
    local fallen = key('fallen', line_of(record))
    if call('EXISTS', fallen) == 1 then call('ZADD', fallen, 'GT', record.place, '') end
  end
  if in_flight then record.may_have_acted = true else pass_turn(record, lane) end
end

local function is_overtaken(record)
  local latest = record.place and call('ZSCORE', key('fallen', line_of(record)), '')
  return latest and tonumber(latest) > record.place
end

local function revive(record, lane, due_at)
  record.replays = (record.replays or 0) + 1
  start(record, lane, due_at)
end

local function commit_endings()
  commit()
  local minute = 'minute:' .. floor(now / 60000)
  if sums[minute] then call('EXPIRE', prefix .. minute, 90000) end
end
