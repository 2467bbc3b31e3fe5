// Package fleetview shows a fleet report as text, as CSV or as one HTML page. It judges nothing.
//
// Names in a report come from users. Each form keeps them from being taken for anything but text.
package fleetview

import (
	"fmt"
	"slices"
	"strings"
)

// Topic is one of a report's tables.
type Topic string

// The topics, as --by names them.
const (
	Users       Topic = "user"
	Accounts    Topic = "account"
	Partitions  Topic = "partition"
	Models      Topic = "model"
	Days        Topic = "day"
	Jobs        Topic = "job"
	FaultyGPUs  Topic = "faulty-gpu"
	FaultyNodes Topic = "faulty-node"
)

var topics = []Topic{Users, Accounts, Partitions, Models, Days, Jobs, FaultyGPUs, FaultyNodes}

// TopicNames lists the topics for a person.
func TopicNames() string {
	var names []string
	for _, topic := range topics {
		names = append(names, string(topic))
	}
	return strings.Join(names, ", ")
}

// ParseTopic also takes a topic's plural.
func ParseTopic(name string) (Topic, error) {
	topic := Topic(strings.TrimSuffix(strings.ToLower(name), "s"))
	if !slices.Contains(topics, topic) {
		return "", fmt.Errorf("%q is not one of %s", name, TopicNames())
	}
	return topic, nil
}
