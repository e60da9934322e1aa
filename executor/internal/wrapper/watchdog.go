package wrapper

import _ "embed"

//go:embed watchdog.bash
var watchdogSource string
