-- Delivery records and their payloads.
local function ref_of(record) return record.destination .. '|' .. record.event_id end
local function body_key(record) return key('body', record.event_id .. '|' .. record.digest) end

local function load(destination, event_id)
  local packed = call('HGET', key('event', event_id), destination)
  return decode(packed), packed
end

local function load_ref(ref) return load(ref:match('^([^|]*)|(.*)$')) end

-- Each save is a new turn, and a lease counts only for the turn at which it was taken.
local function save(record)
  record.turn = record.turn + 1
  local packed = pack(record)
  call('HSET', key('event', record.event_id), record.destination, packed)
  return packed
end

-- `body` is the payload itself, or nil with the key that it was staged under.
local function keep_body(record, body, staged)
  local name, new = body_key(record), nil
  if body then
    new = call('SET', name, body, 'NX')
  else
    new = call('EXISTS', name) == 0 and call('RENAMENX', staged, name) == 1
    if new then call('PERSIST', name) end
  end
  if not new then call('HINCRBY', key('body_shares'), name, 1) end
  record.has_body = true
end

local function drop_body(record)
  if not record.has_body then return end
  local name = body_key(record)
  local shares = call('HGET', key('body_shares'), name)
  if not shares then
    call('DEL', name)
  elseif shares == '1' then
    call('HDEL', key('body_shares'), name)
  else
    call('HINCRBY', key('body_shares'), name, -1)
  end
  record.has_body, record.envelope = nil, nil
end

local function count(record, lane, state, amount)
  lane[state] = lane[state] + amount
  bump('totals', lane.queue .. ':' .. state, amount)
  if record.job and state ~= 'accepted' then bump('job:' .. record.job, state, amount) end
end

local function set_state(record, lane, state)
  if record.state then count(record, lane, record.state, -1) end
  count(record, lane, state, 1)
  record.state = state
end

-- Moves a record, with its count, from its source job to another, or to none.
local function set_job(record, job)
  if record.job == job then return end
  if record.job then
    call('ZREM', key('job_events', record.job), ref_of(record))
    bump('job:' .. record.job, record.state, -1)
    if call('EXISTS', key('job_events', record.job)) == 0 then
      call('DEL', key('job', record.job))
      sums['job:' .. record.job] = nil
    end
  end
  record.job = job
  if job then
    call('ZADD', key('job_events', job), record.created_at, ref_of(record))
    if record.state then bump('job:' .. job, record.state, 1) end
  end
end

-- The history keeps the first attempt and the latest 199.
local function remember(record, outcome, number)
  outcome.attempt, outcome.at = number, now
  record.attempts = record.attempts or {}
  if #record.attempts >= 200 then table.remove(record.attempts, 2) end
  table.insert(record.attempts, outcome)
  if not outcome.no_effect then record.may_have_acted = true end
end
