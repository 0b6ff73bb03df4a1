#!lua flags=no-writes
-- Lists the records that the archive should copy next, about oldest first.
--
--   args.count    The most to list.
--   args.min_age  Younger changes are left out. One that has not ended is left for twice as long.
--
-- Replies with a packed list of refs. A busy Redis writes one long string at once, but a long
-- list only 64 KB at a time, with every other client's turn in between.
--
-- If a new archive must first have the live records listed, it replies with the time since when.
--include base

local unlisted_since = call('ZRANGE', key('unlisted'), '-1', '-1', 'WITHSCORES')[2]
if unlisted_since then return tonumber(unlisted_since) end

-- A pending change that is this many milliseconds late is part of a backlog.
local BACKLOG_AGE = 1000
local count, latest = args.count, now - args.min_age

local function oldest(set, from, to, most)
  return call('ZRANGE', key(set), from, to, 'BYSCORE', 'LIMIT', 0, most)
end

local ended = oldest('ended', 0, latest, count)
-- If those alone fill the batch, no later change goes ahead of the ended ones that are left.
local horizon = #ended == count and tonumber(call('ZSCORE', key('ended'), ended[count])) or latest

-- While a backlog drains, its pending records mostly wait, to be copied once when they have ended.
local share = count / (args.shard_count or 1)
local is_draining = args.min_age > 0 and call('ZCARD', key('ended')) >= share / 10
local late = oldest('changed', 0, min(latest - BACKLOG_AGE, horizon),
  is_draining and math.ceil(share / 40) or count)
local recent = oldest('changed', latest - BACKLOG_AGE + 1, min(latest - args.min_age, horizon),
  count - #late)
for i = 1, #recent do late[#late + 1] = recent[i] end

-- The two sets take turns. A record may be in both.
local refs, listed, is_listed = {}, 0, {}

local function list(ref)
  if ref and listed < count and not is_listed[ref] then
    listed, is_listed[ref] = listed + 1, true
    refs[listed] = ref
  end
end

for i = 1, max(#ended, #late) do
  list(ended[i])
  list(late[i])
end
return pack(refs)
