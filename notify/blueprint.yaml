blueprint:
  name: watchpost alerts on a phone
  description: >-
    One notification for each event. It is updated quietly as the event goes on or is corrected, and sounds again
    when the event escalates.
  domain: automation
  homeassistant:
    min_version: 2024.10.0
  input:
    phone:
      name: Phone
      description: It needs the Home Assistant app. Make one automation for each phone.
      selector:
        device:
          filter:
            integration: mobile_app
    cameras:
      name: Cameras
      description: Their names in watchpost's config. With none, it follows every camera.
      default: []
      selector:
        text:
          multiple: true
    boxes:
      name: Boxes
      description: The `name` in each box's config. With none, it follows every box.
      default: []
      selector:
        text:
          multiple: true
    break_silence:
      name: Falls and fire sound on a silenced phone
      description: As a critical alert on iOS, and on the alarm stream on Android.
      default: true
      selector:
        boolean:

# Revisions must reach the phone in order, also when many come at once after an outage.
mode: queued
max: 1000

# Not the event entity, whose state also changes when it becomes available again.
triggers:
  - trigger: mqtt
    topic: watchpost/+/+/event
    qos: 1

variables:
  cameras: !input cameras
  boxes: !input boxes
  break_silence: !input break_silence
  news: "{{ trigger.payload_json }}"

conditions:
  - condition: template
    value_template: >-
      {{ news.change in ['alert', 'update', 'correction']
         and (not cameras or news.camera in cameras)
         and (not boxes or news.station in boxes) }}

actions:
  - domain: mobile_app
    type: notify
    device_id: !input phone
    # Android reads both as HTML.
    title: "{{ news.heading | replace('<', '‹') }}"
    message: "{{ news.text | replace('<', '‹') }}"
    # Each platform ignores the other's keys. On Android, `alert_once` does not silence an update to a notification
    # that has been swiped away, so updates also have a quiet channel. A `ttl` of 0 hurries a message, but loses it
    # if the phone is out of reach, so an emergency or a correction has none.
    data: >-
      {% set sounds = news.change == 'alert' %}
      {% set urgent = news.severity == 'urgent' %}
      {% if not sounds %}
        {% set tone = {'channel': 'watchpost updates', 'importance': 'low',
                       'push': {'sound': 'none', 'interruption-level': 'passive'}} %}
      {% elif news.emergency and urgent and break_silence %}
        {% set tone = {'channel': 'alarm_stream', 'importance': 'high',
                       'push': {'sound': {'name': 'default', 'critical': 1, 'volume': 1.0}}} %}
      {% else %}
        {% set tone = {'channel': 'watchpost ' ~ news.severity, 'importance': 'high',
                       'push': {'interruption-level': 'time-sensitive' if urgent else 'active'}} %}
      {% endif %}
      {% set images = states.image
           | selectattr('attributes.watchpost_device', 'defined')
           | selectattr('attributes.watchpost_device', 'eq', news.picture_device)
           | map(attribute='entity_id') | list %}
      {% set picture = {'image': '/api/image_proxy/' ~ images[0]} if images else {} %}
      {% set expiry = {} if news.emergency or news.change == 'correction' else {'ttl': 0} %}
      {{ dict(dict(dict(tone, **picture), **expiry),
              tag=news.id, group='watchpost', alert_once=not sounds, priority='high') }}
