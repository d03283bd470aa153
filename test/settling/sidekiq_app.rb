# A Sidekiq application whose one job notes its argument in Redis.
require 'sidekiq'

class Note
  include Sidekiq::Worker

  def perform(number)
    Sidekiq.redis { |redis| redis.rpush('sidekiq:noted', number) }
  end
end

Sidekiq.configure_server { |config| config.on(:startup) { puts 'The worker is ready.' } }
$stdout.sync = true
