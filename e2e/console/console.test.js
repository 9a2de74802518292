// TestConsole in ../console_test.go runs this. It is one file to node, so that one browser serves all.

import './diff.js';
import './first-run.js';
import './acls.js';
import './operations.js';
import './check.js';
import './access.js';
import './bamboo.js';
import './scale.js';
