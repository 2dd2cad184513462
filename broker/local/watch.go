package local

// Watch implements broker.Engine.
func (e *Engine) Watch(topic string, wake chan<- struct{}) (stop func()) {
	return e.watchers.Add(topic, wake)
}

// WatchState implements broker.Engine.
func (e *Engine) WatchState(prefix string, wake chan<- struct{}) (stop func()) {
	return e.stateWatchers.Add(prefix, wake)
}
