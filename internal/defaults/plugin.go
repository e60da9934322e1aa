package defaults

import "time"

// The plugin and its client.
const (
	// PluginChunkBytes keeps a message, with one more task or status, under gRPC's default limit of 4 MiB.
	PluginChunkBytes = 1 << 20
	// PluginLogBytes is how much of a task's output one message carries.
	PluginLogBytes = 64 << 10
	// PluginMessageBytes keeps an error's message, at three bytes for one, within the 8 KiB of metadata that gRPC's C core takes.
	PluginMessageBytes = 1000
	// PluginWatchBuffer is how many statuses may wait to share a message.
	PluginWatchBuffer = 1000
	// PluginLogLineBytes is above any line that the plugin logs. A longer one would lose its level.
	PluginLogLineBytes = 1 << 20
	// PluginHostPoll is how soon the plugin notices a dead host whose pipes something else holds open.
	PluginHostPoll = 250 * time.Millisecond
	// PluginHandover lets the plugin of a host that was just killed exit before its run is called owned.
	PluginHandover = 2 * time.Second
	// PluginPing is the shortest interval that gRPC allows.
	PluginPing = 10 * time.Second
	// PluginSilence is how long a ping may go unanswered. A killed plugin with a stuck FUSE call never closes its socket.
	PluginSilence = 30 * time.Second
	// PluginGrace is how long the client waits for an exit or an answer that should come at once.
	PluginGrace = 3 * time.Second
	// PluginStarts bounds the restarts that fail in a row.
	PluginStarts = 6
	// PluginStartPause doubles after each restart that fails, so that all of them span six seconds.
	PluginStartPause = 200 * time.Millisecond
	// PluginShortLives bounds the plugins in a row that die within PluginShortLife, as when one call crashes each.
	PluginShortLives = 20
	// PluginShortLife is longer than a plugin takes to get to the call that crashed the one before it.
	PluginShortLife = time.Minute
)
