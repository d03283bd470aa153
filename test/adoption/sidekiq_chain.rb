# A Sidekiq job that notes its number and enqueues the next, so that a lost or repeated one shows in the notes.
require 'sidekiq'

class Link
  include Sidekiq::Worker

  def perform(queue, number)
    Sidekiq.redis { |redis| redis.rpush("noted-by-sidekiq-#{queue}", number) }
    sleep 0.05
    Link.set(queue: queue).perform_async(queue, number + 1)
  end
end

Redis.sadd_returns_boolean = false if Redis.respond_to?(:sadd_returns_boolean=)
Sidekiq.logger.level = Logger::WARN
Sidekiq.configure_server { |config| config.on(:startup) { puts 'The worker is ready.' } }
$stdout.sync = true
