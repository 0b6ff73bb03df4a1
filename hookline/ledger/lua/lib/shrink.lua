-- Shrinking ended records to marks. Needs base, lane, record, waiting and marks.

-- How many marks there are, and how many of them this script has added.
local mark_count, added_marks = nil, 0

-- Adds a bucket, which takes over half of the marks of an existing one.
local function split_bucket()
  local new = bucket_count
  bucket_count = bucket_count + 1
  call('SET', key('mark_buckets'), bucket_count)
  if new == 0 then return end
  local old, read_struct = new - power_of_two_up_to(new), struct.unpack
  -- The marks that stay are moved to the front of `row`.
  local row, staying, leaving, left = call('HGETALL', bucket_key(old)), 0, {}, 0
  for i = 1, #row, 2 do
    local field = row[i]
    if bucket_of(read_struct('>I4', field)) == old then
      row[staying + 1], row[staying + 2], staying = field, row[i + 1], staying + 2
    else
      leaving[left + 1], leaving[left + 2], left = field, row[i + 1], left + 2
    end
  end
  -- Writing the old bucket anew packs it tightly again, even if it had grown too large for that.
  call('DEL', bucket_key(old))
  if staying > 0 then call('HSET', bucket_key(old), unpack(row, 1, staying)) end
  if left > 0 then call('HSET', bucket_key(new), unpack(leaving)) end
end

-- Gives a lane or job a number, which is shorter in a mark than its name.
local function new_number(names, name)
  local number = call('HINCRBY', key('totals'), names, 1)
  call('HSET', key(names), number, name)
  return number
end

local job_numbers = {}

local function job_number_of(job)
  local number = job_numbers[job] or tonumber(call('HGET', key('job', job), 'number'))
  if not number then
    number = new_number('job_names', job)
    call('HSET', key('job', job), 'number', number)
  end
  job_numbers[job] = number
  return number
end

local function add_mark(record, lane, ref)
  mark_count = mark_count or tonumber(call('HGET', key('totals'), 'marks')) or 0
  if mark_count >= bucket_count * ${MARKS_PER_BUCKET} then split_bucket() end
  lane.number = lane.number or new_number('lane_names', record.lane)
  if record.ended_at > (lane.marked_at or 0) then lane.marked_at = record.ended_at end
  if write_mark(record, lane.number, record.job and job_number_of(record.job), ref) then
    mark_count, added_marks = mark_count + 1, added_marks + 1
  end
end

local shrunk_refs, shrunk_jobs, retentions = {}, {}, {}

-- Replaces an ended record with its mark, or with nothing if the mark would have expired already.
-- A tenant's delivery needs none, because its message's mark detects a repeat. confirm_delivered.lua
-- passes only the fields that are used here and in write_mark().
local function shrink(record, ref)
  local lane = load_lane(record.lane)
  if record.ordering_key then promote_next_head(record, lane) end
  release_body(record)
  if record.state == 'dead' and lane.tenant then
    call('ZREM', key('dead', 'lane:' .. record.lane), ref)
    count_state(record, lane, 'dead', -1)
    lane.archived = (lane.archived or 0) + 1
    add_to_counter('totals', 'archived', 1)
  end
  local needs_mark = not is_notice(record) and (not lane.tenant or record.lane:sub(-1) == '/')
  if needs_mark then
    retentions[lane] = retentions[lane] or retention_of(record.lane)
    if record.ended_at + retentions[lane] > now then add_mark(record, lane, ref) end
  end
  if record.job then
    call('ZREM', key('job_events', record.job), ref)
    shrunk_jobs[record.job] = true
  end
  -- The lane keeps its highest such revision. See init_record() in lib/waiting.lua for why.
  if record.turn > (lane.turn or 0) then lane.turn = record.turn end
  lane.kept = lane.kept - 1
  call('HDEL', EVENT_KEY .. record.event_id, record.destination)
  shrunk_refs[#shrunk_refs + 1] = ref
end

-- A record that is gone or cannot be read is only taken off the lists, so it blocks no others.
local function shrink_ref(ref)
  local is_read, record = pcall(load_ref, ref)
  if is_read and type(record) == 'table' and record.ended_at then return shrink(record, ref) end
  shrunk_refs[#shrunk_refs + 1] = ref
end

-- Use this in place of commit() in a script that calls shrink().
local function commit_shrinking()
  if #shrunk_refs > 0 then
    for _, set in ipairs{'changed', 'ended', 'expiring'} do
      if call('EXISTS', key(set)) == 1 then call('ZREM', key(set), unpack(shrunk_refs)) end
    end
  end
  for job in pairs(shrunk_jobs) do forget_job_if_empty(job) end
  increment('totals', 'marks', added_marks)
  commit()
end
