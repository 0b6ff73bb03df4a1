#!lua
-- Stores and queues events. Replies with a stall warning, then an answer for each event taken.
-- Without the allow-oom flag, a full Redis refuses this script before it writes anything.
--include base lane record waiting

-- Few calls need these, and defining them would take a tenth of a call's time.
local function define_endings()
--include incident ending
  return {detach = detach, revive = revive, die = die, commit = commit_endings}
end

local defined
local function endings()
  defined = defined or define_endings()
  return defined
end

-- A nearly full Redis may refuse or evict a large payload, and still have room for this script.
for _, event in ipairs(args.events) do
  if event.staged and call('EXISTS', event.staged) == 0 then
    return redis.error_reply('OOM no room for the payload')
  end
end

-- Lua would store an empty map as a list, which Python could not read back.
local function without_empties(map)
  if not map then return nil end
  for name, value in pairs(map) do
    if type(value) == 'table' and not next(value) then map[name] = nil end
  end
  return next(map) and map
end

local function fill(record, event, body)
  record.digest, record.size, record.content_type = event.digest, event.size, event.content_type
  record.policy, record.accepted_by, record.erased = event.policy, args.token, nil
  record.envelope = without_empties(event.envelope)
  keep_body(record, body, event.staged)
  set_job(record, event.job)
end

local function due_at(event) return max(event.eta or 0, now + (event.countdown or 0)) end

local function accept(event, body, repeated)
  local lane = lane_of(event.lane, event.queue)
  local record = load(event.destination, event.event_id)
  if record then
    local same = record.digest == event.digest
    if record.accepted_by == args.token and not repeated then return 'stored' end
    local ended_badly = record.state == 'dead' or record.state == 'discarded'
    if event.once or (same and not ended_badly) then
      tally(lane, 'duplicate')
      return 'duplicate'
    end
    if not same and (record.state ~= 'dead' or record.may_have_acted) then return 'conflict' end
  end
  if lane.pending >= event.max_backlog and not event.stillborn then return 'full' end
  if record then
    endings().detach(record, lane)
    drop_body(record)
    fill(record, event, body)
    endings().revive(record, lane, due_at(event))
  else
    record = {
      destination = event.destination, event_id = event.event_id, lane = event.lane,
      ordering_key = event.ordering_key,
      -- Named now, so that Lua sizes the table once.
      v = nil, turn = nil, created_at = nil, digest = nil, size = nil, content_type = nil,
      accepted_by = nil, has_body = nil, state = nil, due_at = nil, started_at = nil, job = nil,
      used = nil,
    }
    admit(record, lane)
    fill(record, event, body)
    if event.stillborn then
      remember(record, event.stillborn.outcome, 0)
      endings().die(record, lane, event.stillborn.cause)
    else
      start(record, lane, due_at(event))
    end
  end
  save(record)
  return 'stored'
end

-- With no worker left to notice, the first caller in each minute is told that work is waiting.
local function unattended(queue)
  local seen = call('HGET', key('seen'), queue)
  if not seen then call('HSET', key('seen'), queue, now) end
  return seen and now - seen > args.worker_silence
    and call('SET', key('turn', 'stalled'), args.token, 'NX', 'PX', 60000)
end

local reply, met = {0}, {}
for i, event in ipairs(args.events) do
  local ref = ref_of(event)
  local answer = accept(event, event.body_number and ARGV[2 + event.body_number], met[ref])
  met[ref], reply[i + 1] = true, answer
  local refused = answer == 'conflict' or answer == 'full'
  if (refused and args.stop_at_refusal) or has_run_long() then break end
end
for _, event in ipairs(args.events) do
  if event.staged then call('DEL', event.staged) end
end
if unattended(args.events[1].queue) then reply[1] = 1 end
if defined then defined.commit() else commit() end
return reply
