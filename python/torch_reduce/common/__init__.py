"""What the watcher, the capture and the workers all use. It imports none of them."""
